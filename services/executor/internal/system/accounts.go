package system

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// table returns the rows of a file such as /etc/passwd. An image need not have it.
func table(tree *filetree.Tree, name string) (rows [][]string) {
	var content strings.Builder
	if tree.Read(name, &content, maxEtcBytes) != nil {
		return nil
	}
	for line := range strings.Lines(content.String()) {
		rows = append(rows, strings.Split(strings.TrimSpace(line), ":"))
	}
	return rows
}

// lookUpUser reads an image's USER, which is a name or a number, with or without a colon and a group.
func lookUpUser(given string, passwd, group [][]string) (sandbox.Account, error) {
	const gidField, homeField = 3, 5
	userName, groupName, _ := strings.Cut(given, ":")
	userName = cmp.Or(userName, "0")
	account := sandbox.Account{Name: "agent"}
	row, uid, known := lookUp(passwd, userName)
	if account.UID = uid; uid == 0 {
		account.Name, account.Home = "root", "/root"
	}
	if len(row) > homeField {
		account.Name, account.Home, groupName = row[0], row[homeField], cmp.Or(groupName, row[gidField])
	}
	var groupKnown bool
	if _, account.GID, groupKnown = lookUp(group, cmp.Or(groupName, "0")); !known || !groupKnown {
		return account, fmt.Errorf("its /etc/passwd and /etc/group do not have its user, %.100q", given)
	}
	return account, nil
}

// lookUp finds a user or a group. A number, and root, are known even without a row.
func lookUp(rows [][]string, nameOrID string) (row []string, id int, known bool) {
	const idField = 2
	for _, candidate := range rows {
		if len(candidate) > idField && (candidate[0] == nameOrID || candidate[idField] == nameOrID) {
			row, nameOrID = candidate, candidate[idField]
			break
		}
	}
	number, err := strconv.ParseUint(nameOrID, 10, 31)
	return row, int(number), err == nil || nameOrID == "root"
}
