"""The steps that PPO, REINFORCE and GRPO share."""
