"""What a model or a person is told about tools: search results, signatures and documentation."""
