"""Where results go: files, MQTT and Modbus."""
