"""Whether anything slows down as the database fills, and how quickly jobs go in."""
