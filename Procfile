worker: uptier worker --queues route,decide,sweep
tools: uptier worker --queues execute
beat: uptier beat
