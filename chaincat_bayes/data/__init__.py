"""Banks, responses and logs, each validated once; and the files they come from and go to."""
