"""Programs that measure or show the product. Nothing in the product imports them."""
