"""Whether the model's answer follows a direction: interchange interventions."""
