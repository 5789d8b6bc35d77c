"""`mmef calibrate`: learning from labelled cases how far a result can be trusted."""
