"""Language models. Running one needs only its module, and for text the tokenizers and Jinja."""
