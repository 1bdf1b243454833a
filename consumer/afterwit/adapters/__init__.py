"""The only importers of the Kafka and model clients."""
