"""Programs that show, measure and package the product. Nothing in the product imports them."""
