"""What every report is drawn with: the page, its tables and its figures' style."""
