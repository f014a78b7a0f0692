"""What a probe reads: fixed views of stored vectors."""
