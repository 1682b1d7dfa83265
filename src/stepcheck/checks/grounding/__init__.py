"""Whether what the agent said is borne out by the evidence."""
