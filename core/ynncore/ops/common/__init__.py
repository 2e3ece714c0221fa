"""Rules of axes, windows and precision that several families of operators share."""
