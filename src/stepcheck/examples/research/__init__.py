"""Research over a small invented library, with two scripted plan-execute-review agents. No model is involved."""
