"""Results to stored files, and those back to results, whichever release wrote them."""
