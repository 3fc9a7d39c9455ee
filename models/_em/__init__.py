"""One EM for hidden states that move with each action: for each class of an RDBC, and for a POMDP."""
