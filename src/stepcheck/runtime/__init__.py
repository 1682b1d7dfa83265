"""What runs inside the user's agent: tools, faults and mocks."""
