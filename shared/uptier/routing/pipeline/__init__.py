"""From recorded runs to a bundle: export, label, train, and check."""
