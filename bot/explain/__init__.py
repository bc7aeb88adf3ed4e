"""Says why a case changed, after its verdict is in: its operators, its peak memory and its result."""
