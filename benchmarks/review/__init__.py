"""Document review: how well quotes are checked and passages found, and what a review costs."""
