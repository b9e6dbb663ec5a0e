"""From what a block does to how long it takes: costs, and the schedule of the pipes."""
