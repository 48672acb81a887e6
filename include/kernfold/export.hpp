#pragma once

#define KERNFOLD_API __attribute__((visibility("default")))
