"""What makes an answer right, in plain array code that trusts no solver."""
