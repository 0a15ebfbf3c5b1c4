"""Where people write to an agent. A channel turns messages into requests, and answers into messages."""
