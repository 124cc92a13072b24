"""How a worker fetches from Redis and from SQS. RabbitMQ pushes, and kombu's transport serves as it is.

Each transport counts the broker's `replies` to its polls, empty ones too, which shows that it is consuming.
"""
