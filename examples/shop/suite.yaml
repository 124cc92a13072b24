# uptier eval suite.yaml
- id: products
  difficulty: easy
  task: How many products does the shop sell?
  expected: [6, six]
- id: dearest
  difficulty: easy
  task: 가장 비싼 상품은 무엇인가요?
  expected: First flush
- id: revenue
  difficulty: medium
  task: What do all the orders add up to?
  expected: 849
- id: best-city
  difficulty: medium
  task: Which city has spent the most, and how much?
  must_include: [Busan, 299]
- id: follow-up
  difficulty: hard
  turns:
    - Which products come from India?
    - And how much did those bring in during November 2026?
  expected: 148
- id: advice
  difficulty: hard
  task: Which product should the shop drop, and why? Use the orders.
