"""Makes src/config/model_types.inc by running the models of Hugging Face transformers."""
