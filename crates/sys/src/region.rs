//! Memory that ranks share for the program's own use.
