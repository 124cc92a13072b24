web: uptier web
worker: uptier worker --queues route,decide,sweep
tools: uptier worker --queues execute
memory: uptier worker --queues memory
beat: uptier beat
