import kernfold

kernfold.replace_pykeops()
