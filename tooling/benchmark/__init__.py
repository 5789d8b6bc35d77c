"""Speed and memory, beside a peer network. See docs/speed.md."""
