"""Rules of axes and slices that several families of operators share."""
