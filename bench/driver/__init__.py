"""What the comparisons with other MPIs share: finding and running those, taking turns, and the tables."""
