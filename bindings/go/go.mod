module storagecache

go 1.19
