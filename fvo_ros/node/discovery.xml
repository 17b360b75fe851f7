<?xml version="1.0" encoding="UTF-8"?>
<!-- The node's own default. Fast DDS's first five announcements often go unanswered, and its next is 3 s later. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="fvo" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>30</count>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
