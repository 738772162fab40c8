cmake_minimum_required(VERSION 3.25)
project(token_shift CXX)

find_package(opwright REQUIRED)
opwright_add_library(token_shift SOURCES extension.cpp kernel.cu HOSTS torch)
