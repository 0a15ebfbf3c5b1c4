"""What a model is told beside a result, so that it can write a better statement. None is ever changed for it."""
