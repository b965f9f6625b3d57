project('greetings', 'c', 'cpp', 'fortran')
executable('in_c', '../greeting.c', dependencies: dependency('mpi', language: 'c'))
executable('in_cxx', '../greeting.cpp', dependencies: dependency('mpi', language: 'cpp'))
executable('in_fortran', '../greeting.f90', dependencies: dependency('mpi', language: 'fortran'))
