"""Testing one model: its cases, their verdicts and their diagnoses."""
