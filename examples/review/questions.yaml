questions:
  - name: Governing law
    question: Which country's law governs the agreement?
    type: text

  - name: Start date
    question: On what date does the agreement start?
    type: date

  - name: Fee
    question: How much is the fee or price?
    type: number

  - name: Automatic renewal
    question: Does the agreement renew automatically?
    type: yes/no

  - name: Liability cap
    question: What is the maximum amount of liability?
    type: number

  - name: Disputes
    question: Are disputes decided by a court or by arbitration?
    type: choice
    choices: [Court, Arbitration]
