"""One EM for hidden states that move with each action. An RDBC has such a model a class, and a POMDP is one."""
