"""A Modbus TCP server for a PLC."""
