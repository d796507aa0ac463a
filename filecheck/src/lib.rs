//! FileCheck as a library.
