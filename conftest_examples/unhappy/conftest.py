"""One kernel for each way of not being measured, beside one that is. Every row says why."""
