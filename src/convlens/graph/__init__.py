"""Operations, their shape rules, and the recorded graph that every reader shares."""
