"""From a trace that went wrong to a case that catches the same mistake."""
