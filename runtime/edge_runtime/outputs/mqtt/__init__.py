"""Results to an MQTT broker, and triggers from it."""
