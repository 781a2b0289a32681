"""The search for standard planes by the reinforcement learning agent."""
