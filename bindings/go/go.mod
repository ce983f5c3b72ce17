module libsynapsys.invalid/synapsys

go 1.22
