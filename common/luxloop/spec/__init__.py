"""The contract that gateware, twin and host share. It imports nothing else of luxloop."""
