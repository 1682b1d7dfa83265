"""The five nouns (case, trace, finding, trial, run) and matchers. No I/O."""
