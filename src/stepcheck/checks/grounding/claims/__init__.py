"""An agent's word that it did something, held against what its calls did."""
